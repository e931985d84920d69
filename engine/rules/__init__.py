"""A table's exact rules, or integrity constraints: finding them, and making any ensemble keep them.

A rule is an equation, an order, a lookup (a functional dependency), an exclusion, or a blank that does not apply (a
structural zero). Its variables are its *members*, and a row that breaks it is an *exception*.
"""
