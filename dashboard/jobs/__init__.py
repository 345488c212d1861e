"""Work for other processes, which alone load torch and plugins. Nothing here imports a router.

A task takes files as bytes, and gives plain values. Importing one loads no torch, since each
package loads its names on use.
"""
