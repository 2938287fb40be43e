"""Checks of what Treadle assumes of a library, beyond what that library promises.

`treadle doctor` and the tests run them. To add one, write a function with `@contract` in any module of this package.
"""
