wick_test(model_tests copying_bus_test.cc extension_test.cc scoreboard_test.cc LINKS wick::c)
wick_program(devx_command devx_command.cc LINKS PkgConfig::VERBS)

wick_python_test(python_test.py LABEL stock NEEDS python:cffi)
wick_python_test(new_adapters_test.py LABEL stock NEEDS python:cffi)
wick_python_test(guide_test.py LABEL package NEEDS cc python:cffi python:pytest)
wick_python_test(rtl_test.py LABEL judge NEEDS ccache verilator)
wick_python_test(vendor_guest_test.py LABEL guest judge NEEDS devx_command python:cffi)
