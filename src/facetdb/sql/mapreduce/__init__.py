"""MapReduce, on this machine or on Spark.

    inputs    a container, a query or files, as `pieces`
    work      what a job does to one partition, on either engine; `streaming` is that with programs
    keys      a key as bytes that sort
    local     the engine for one machine: `workers` map and reduce, and `sorting` lies between
    jobs      all of it, from the arguments to the result

A worker imports `worker`, `work`, `keys` and `pieces`, which must stay light.
"""
