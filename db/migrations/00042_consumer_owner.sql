-- The role whose members may read a consumer's changes, or NULL if any consumer's login may. It is a name and not an
-- OID, so that it means the same after a dump, and a role that is dropped leaves the consumer to the operators.
ALTER TABLE daybook.subscriptions ADD owner text;
