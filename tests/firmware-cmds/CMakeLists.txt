wick_unit_tests(command_table_test.cc decode_test.cc populate_test.cc)

wick_program(dump_layouts dump_layouts.cc LINKS wick::firmware_cmds nlohmann_json::nlohmann_json)
wick_python_test(vendor_layouts_test.py NEEDS ${WICK_PACKAGES}/usr/src)
