// Package sample generates statements for the demo, the drill, the tests and the benchmark.
//
// A [Pool] describes one day's rows, and generates them on demand, so a large pool takes no memory. Import the rows
// with [Pool.AddRows], or use [Pool.List] as a worker's source:
//
//	pool := sample.Pool{Date: date, Statements: 1000, Duplicates: 10}
//	err := database.Import(ctx, pool.Feed)
//
// This package is not part of the supported API.
package sample

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/daybook/daybook/statement"
)

// Pool describes a generated pool. Generation is deterministic: equal values produce the same rows.
type Pool struct {
	Date statement.Date
	// Statements is the number of distinct, valid statements. Their IDs are pseudo-random.
	Statements int
	// Duplicates, Conflicts and Invalid are the numbers of extra rows, which are spread evenly among the statements.
	// A duplicate repeats a statement, a conflict has a statement's ID with other amounts, and an invalid row has a
	// closing balance that differs from opening + credits - debits.
	Duplicates, Conflicts, Invalid int
	// Seed makes the statements differ from those of another pool with the same date.
	Seed uint64
}

// BuildStatement returns the statement at the zero-based index i. Each statement has a distinct account.
func (p Pool) BuildStatement(i int) statement.Statement {
	random := rand.New(rand.NewPCG(uint64(p.Date.Time().Unix())+p.Seed, uint64(i)))
	currency := [...]struct {
		code   string
		format string
		unit   int
	}{{"EUR", "%d.%02d", 100}, {"USD", "%d.%02d", 100}, {"JPY", "%d.%d", 1}, {"KWD", "%d.%03d", 1000}}[random.IntN(4)]
	generateAmount := func(limit int) statement.Amount {
		return statement.MustAmount(fmt.Sprintf(currency.format, random.IntN(limit), random.IntN(currency.unit)))
	}
	s := statement.Statement{
		ID:   fmt.Sprintf("%016x%016x", random.Uint64(), random.Uint64()),
		Date: p.Date, Account: fmt.Sprintf("ACCT-%08d", i), Currency: currency.code,
		Region:  [...]string{"eu", "us", "ap"}[random.IntN(3)],
		Opening: generateAmount(1_000_000), Credits: generateAmount(10_000), Debits: generateAmount(10_000),
	}
	s.Closing = s.Balance()
	return s
}

// AddRows calls add for each of the pool's rows. A duplicate or a conflict comes after the statement whose ID it has.
func (p Pool) AddRows(add func(s *statement.Statement, invalid string) error) error {
	// countExtraRows returns how many of total extra rows follow statement i, so that they are distributed evenly.
	countExtraRows := func(i, total int) int { return (i+1)*total/p.Statements - i*total/p.Statements }
	one := statement.MustAmount("1")
	for i := range p.Statements {
		rows := []statement.Statement{p.BuildStatement(i)}
		for range countExtraRows(i, p.Duplicates) {
			rows = append(rows, p.BuildStatement(i/2))
		}
		for range countExtraRows(i, p.Conflicts) {
			s := p.BuildStatement(i / 3)
			increment := statement.MustAmount(fmt.Sprint(1 + i%3)) // varied, so that conflicts for the same ID differ
			s.Credits, s.Closing = s.Credits.Add(increment), s.Closing.Add(increment)
			rows = append(rows, s)
		}
		for range countExtraRows(i, p.Invalid) {
			s := p.BuildStatement(p.Statements + i)
			s.Closing = s.Closing.Add(one)
			rows = append(rows, s)
		}
		for r := range rows {
			if err := add(&rows[r], ""); err != nil {
				return err
			}
		}
	}
	return nil
}

// List is a [statement.Source] that lists the pool's rows for the pool's date, and no rows for any other date.
func (p Pool) List(_ context.Context, date statement.Date, add func(*statement.Statement) error) error {
	if date != p.Date {
		return nil
	}
	return p.AddRows(func(s *statement.Statement, _ string) error { return add(s) })
}
