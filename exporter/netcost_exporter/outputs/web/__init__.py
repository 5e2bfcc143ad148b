"""The web page: its files in `static/`, and the small documents that it draws.

The exporter makes the map. So a browser needs neither the snapshot nor the cost formula, and 64 x
64 cells can be an accessible HTML table.
"""
