"""One policy for every model: who may log in, what they may do, what they may see, what they did.

    labels     the expressions, such as pii&(eu|audit)
    tables     how the policy is stored, in the containers of the namespace `admin`
    policy     one version of it, in memory, and each principal's rights under it
    gate       what the catalog asks before it hands out a container
    veils      how a container is shown without what is hidden
    leases     how a revocation reaches what is already open
    accounts, grants, marks, changes   changing the policy
    passwords, logins                  proving who one is
    audit      the hash chains; `trail` feeds them what no transaction of its own writes

A model can compute a key only from a `Container`, and the catalog hands one out only through the
gate. If anything in it is hidden, the gate also puts a veil on the transaction, which from then on
reads as if the hidden data were not there. So no language has a check of its own to forget.
"""
