"""Define the layout in the heap of a request from generated code to a heuristic.

A request is four consecutive words. Its bids are lists of four: the candidates of one ensemble, its
minimum and maximum size, and a list of Reals with each candidate's utility or position, if any.
"""

HEURISTIC_EXCLUSIVE, HEURISTIC_PARTITION, HEURISTIC_CLUSTER = range(3)
REQUEST_HEURISTIC, REQUEST_BIDS, REQUEST_GROUPS, REQUEST_ANSWERED = range(4)
BID_CANDIDATES = 0
