from bcsbench.cli import main

main()
