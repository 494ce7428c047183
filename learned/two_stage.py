"""The form that AutoBCS and CSNet share."""

from abc import abstractmethod

from torch import Tensor

from bcsbench.networks.network import Network, squared_error
from bcsbench.networks.sampling import LinearDecoder, Sampling


class TwoStage(Network):
    """A linear estimate of each block, then a correction of the whole image. Training lowers the error of both."""

    def __init__(self, sampling: Sampling) -> None:
        super().__init__(sampling)
        self.initial = LinearDecoder(sampling)

    @abstractmethod
    def refine(self, initial: Tensor) -> Tensor: ...

    def forward(self, measurements: Tensor) -> Tensor:
        return self.refine(self.initial(measurements))

    def objective(self, images: Tensor) -> Tensor:
        initial = self.initial(self.sampling(images))
        return squared_error(initial, images) + squared_error(self.refine(initial), images)
