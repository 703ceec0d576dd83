from stream_detector.cli.main import main

main()
