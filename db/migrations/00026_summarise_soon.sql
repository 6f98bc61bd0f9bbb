-- Every search by date reads the pages that no vacuum has yet summarised. By default they could be a sixth of the table.
ALTER TABLE daybook.statements SET (autovacuum_vacuum_insert_scale_factor = 0, autovacuum_vacuum_insert_threshold = 100000);
