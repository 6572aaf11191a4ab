"""Running a model over files of any size, in bounded memory.

`shards` reads files into blocks of rows. A runner turns each block into a chunk of output, in this
process (`runners`) or on Ray (`actors`, `worker`, `cluster`). `sba_infer.bulk` writes the chunks.
"""
