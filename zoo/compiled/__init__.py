"""The few loops that no library runs fast enough, compiled by Numba. They take NumPy arrays.

Numba takes a fifth of a second to load, so import these with `zoo.importing.late`. It compiles a
loop again only when the loop's own file changes: after editing a helper, delete `__pycache__`.
"""
