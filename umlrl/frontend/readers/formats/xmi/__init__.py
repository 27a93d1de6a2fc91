"""Read every dialect of XMI, and Ecore, in three stages.

1. `parsing` and `document_loader` turn files into trees of `XmiNode`.
2. `xmi1`, `dialects`, `umbrello`, `eannotations` and `ecore` normalize those trees in place, to
   the form that Eclipse UML2 writes.
3. `model_builder` and `instances` build the model from the normalized trees.
"""
