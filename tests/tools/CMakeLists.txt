wick_python_test(cli_test.py NEEDS tshark)
wick_python_test(feed_handler_test.py)
wick_python_test(layers_test.py)
