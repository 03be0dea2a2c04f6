from prerender_cli.main import main

main()
