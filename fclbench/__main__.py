from fclbench.cli import main

main()
