from situ_agent.cli import main

main()
