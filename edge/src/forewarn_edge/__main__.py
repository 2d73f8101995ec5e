from forewarn_edge.agent.cli import main

main()
