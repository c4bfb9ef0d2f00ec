"""A job's shards in other processes than the runner, where either server uses Ray.

The shards are dealt into groups. Each group pairs one worker of this server with one of the other's, over a
stream and OT keys of its own. A runner without Ray is its own only worker.
"""
