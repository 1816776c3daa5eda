"""The security policy and the audit log, as the tables of the namespace `admin`."""
