package model

// Author is the actor who makes a change, and the reason for it. Both are stored in the audit log, together with the
// PostgreSQL login.
type Author struct{ Actor, Reason string }
