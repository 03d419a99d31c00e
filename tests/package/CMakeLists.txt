wick_python_test(package_test.py LABEL package
  NEEDS ccache dpkg-shlibdeps ibv_devinfo ninja patchelf rapidcheck)
wick_python_test(fetch_content_test.py LABEL package judge NEEDS ccache git ninja)
