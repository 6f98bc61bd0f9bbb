package db

import (
	"context"
	"time"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// Consumer is a row of the view daybook.consumers.
type Consumer struct {
	Name         string         `json:"name"`
	FromDate     statement.Date `json:"from_date,omitzero"`
	SubscribedAt time.Time      `json:"subscribed_at"`
	SubscribedBy string         `json:"subscribed_by"`
	ReadAt       *time.Time     `json:"read_at"`
	// Lag counts the consumer's unread changes, and BehindSince is the time of the oldest one.
	Lag         int64      `json:"lag"`
	BehindSince *time.Time `json:"behind_since"`
	// Owner is the role whose members may read the consumer's changes, or "" if any consumer login may.
	Owner string `json:"owner,omitempty"`
}

// ListConsumers returns all consumers, sorted by name.
func (db *DB) ListConsumers(ctx context.Context) ([]Consumer, error) {
	return queryRows[Consumer](ctx, db.pool, `
		SELECT name, from_date, subscribed_at, subscribed_by, read_at, lag, behind_since, coalesce(owner, '') AS owner
		FROM daybook.consumers
		ORDER BY name`)
}

// Subscription holds the parameters of a new consumer.
type Subscription struct {
	Consumer string
	// From is the first business date to deliver. If it is zero, the consumer receives only subsequent changes.
	From statement.Date
	// Owner is optional: see [Consumer].
	Owner string
}

// InsertConsumer creates a consumer. If the consumer already exists, it sets the owner to s.Owner.
func (db *DB) InsertConsumer(ctx context.Context, s Subscription, author model.Author) error {
	return db.exec(ctx, `SELECT daybook.add_consumer($1, $2, nullif($3, ''), $4, $5)`,
		s.Consumer, s.From, s.Owner, sanitizeText(author.Actor), sanitizeText(author.Reason))
}

// DeleteConsumer drops a consumer. If the consumer is processing a page, it waits for that transaction to end.
func (db *DB) DeleteConsumer(ctx context.Context, consumer string, author model.Author) error {
	return db.exec(ctx, `SELECT daybook.unsubscribe($1, $2, $3)`,
		consumer, sanitizeText(author.Actor), sanitizeText(author.Reason))
}

// ListLaggingConsumers returns the consumers that have unread changes of a day. They block the day's pruning.
func (db *DB) ListLaggingConsumers(ctx context.Context, date statement.Date) ([]string, error) {
	return queryValue[[]string](ctx, db.pool, `daybook.list_lagging_consumers($1)`, date)
}
