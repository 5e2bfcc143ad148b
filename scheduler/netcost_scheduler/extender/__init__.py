"""The HTTP service that kube-scheduler calls.

It uses plain aiohttp and NumPy. A second HTTP server and a compiled estimator saved only an eighth
of its CPU, and each repeated a rule.
"""
