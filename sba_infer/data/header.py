"""The former name of `names`, until its importers have moved."""

from sba_infer.data.names import bare_name, name_key, roles_of

__all__ = ["bare_name", "name_key", "roles_of"]
