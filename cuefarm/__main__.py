from cuefarm.cli import main

main()
