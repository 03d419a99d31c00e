wick_python_test(package_test.py LABEL package
  NEEDS ccache dpkg-shlibdeps git ibv_devinfo ninja patchelf)
