wick_test(card_tests bond_test.cc cable_test.cc rails_test.cc virtual_functions_test.cc)

wick_python_test(cards_test.py LABEL stock
  NEEDS ethtool ib_write_bw ibqueryerrors python:pyverbs rping ucx_perftest)
wick_python_test(metrics_test.py LABEL stock judge NEEDS perfquery promtool)
wick_python_test(card_guests_test.py LABEL guest judge NEEDS ib_write_bw python:pyverbs rping)
