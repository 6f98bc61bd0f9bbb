-- Renames the undocumented tables, types and columns to the terms that the Go code and the manual use.
ALTER TABLE daybook.acts RENAME TO audit_events;
ALTER TABLE daybook.flag_tallies RENAME TO flag_counts;
ALTER TABLE daybook.losses RENAME TO missing_statement_claims;
ALTER TABLE daybook.past_ends RENAME TO day_cutoffs;
ALTER TABLE daybook.proposals RENAME TO previewed_changes;
ALTER TABLE daybook.vacancies RENAME TO deleted_ids;

ALTER INDEX daybook.acts_pkey RENAME TO audit_events_pkey;
ALTER INDEX daybook.flag_tallies_business_date_idx RENAME TO flag_counts_business_date_idx;
ALTER INDEX daybook.flag_tallies_version_idx RENAME TO flag_counts_version_idx;
ALTER INDEX daybook.losses_pkey RENAME TO missing_statement_claims_pkey;
ALTER INDEX daybook.past_ends_pkey RENAME TO day_cutoffs_pkey;
ALTER INDEX daybook.proposals_restatement_batch_idx RENAME TO previewed_changes_restatement_batch_idx;
ALTER INDEX daybook.vacancies_pkey RENAME TO deleted_ids_pkey;

ALTER TYPE daybook.offer RENAME TO processed_row;
ALTER TYPE daybook.processed_row RENAME ATTRIBUTE leads TO is_first_for_id;
ALTER TYPE daybook.sides RENAME TO flag_seqs;

ALTER TABLE daybook.acceptances RENAME accepted_why TO accepted_reason;
ALTER TABLE daybook.audit_events RENAME who TO actor;
ALTER TABLE daybook.batches RENAME generation TO pass_number;
ALTER TABLE daybook.batches RENAME home TO preferred_region;
ALTER TABLE daybook.day_totals RENAME amendments TO revision_offset;
ALTER TABLE daybook.erasures RENAME erased_why TO erased_reason;
ALTER TABLE daybook.events RENAME generation TO pass_number;
ALTER TABLE daybook.exceptions RENAME closed_why TO closed_reason;
ALTER TABLE daybook.exceptions RENAME offered TO incoming;
ALTER TABLE daybook.expectations RENAME why TO reason;
ALTER TABLE daybook.flag_changes RENAME tripped_generation TO tripped_pass_number;
ALTER TABLE daybook.flag_changes RENAME why TO reason;
ALTER TABLE daybook.listings RENAME generation TO pass_number;
ALTER TABLE daybook.origins RENAME listing TO pass_number;
ALTER TABLE daybook.passes RENAME generation TO pass_number;
ALTER TABLE daybook.previewed_changes RENAME offer TO processed_row;
ALTER TABLE daybook.pruned_listings RENAME listing TO pass_number;
ALTER TABLE daybook.receipts RENAME generation TO pass_number;
ALTER TABLE daybook.receipts RENAME healed TO passed_on_retry;
ALTER TABLE daybook.receipts RENAME home TO preferred_region;
ALTER TABLE daybook.repairs RENAME put_back TO restored;
ALTER TABLE daybook.repairs RENAME repaired_why TO repaired_reason;
ALTER TABLE daybook.restatement_batches RENAME applied_why TO applied_reason;
ALTER TABLE daybook.restatement_batches RENAME left_alone TO skipped_ids;
ALTER TABLE daybook.restatement_batches RENAME passed_over TO skipped_count;
ALTER TABLE daybook.restatements RENAME applied_why TO applied_reason;
ALTER TABLE daybook.restatements RENAME cut_through TO split_through;
ALTER TABLE daybook.settings RENAME changed_why TO changed_reason;
ALTER TABLE daybook.settings RENAME patience TO region_fallback_timeout;
ALTER TABLE daybook.subscriptions RENAME done TO read_positions;
ALTER TABLE daybook.subscriptions RENAME reading TO current_position;
ALTER TABLE daybook.subscriptions RENAME taken TO current_offset;

-- A view does not follow the renamed columns of its table. A new database has no view yet.
ALTER VIEW IF EXISTS daybook.flags RENAME why TO reason;
ALTER VIEW IF EXISTS daybook.flags RENAME tripped_generation TO tripped_pass_number;
