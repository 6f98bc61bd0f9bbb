package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/export"
	"github.com/daybook/daybook/internal/testutil/testdeploy"
	"github.com/daybook/daybook/statement"
)

// benchmarkImport compares "starter import" with psql's \copy, on the same CSV file.
func benchmarkImport(ctx context.Context, b *bench) error {
	pool := sample.Pool{Date: b.allocateDate(), Statements: *statements}
	path := filepath.Join(b.BinDir, "pool.csv")
	if err := writeCSV(path, pool); err != nil {
		return err
	}

	psql := func(ctx context.Context) error {
		const columns = `id, business_date, account, currency, region, opening, credits, debits, closing, details`
		command := `\copy daybook.pool (` + columns + `) FROM '` + path + `' WITH (FORMAT csv, HEADER match)`
		return testdeploy.RunCommand(b.NewCommand(ctx, "psql", "-X", b.URL(), "-c", command)).Err()
	}
	allImported := b.expectCount("pool rows", pool.Statements, `SELECT count(*) FROM daybook.pool`)
	newImportVariant := func(name string, run step) variant {
		return variant{name: name, rows: pool.Statements, prepare: b.truncatePool, run: run, check: allImported}
	}
	return b.compareVariants(
		ctx,
		newImportVariant(`psql \copy`, psql),
		newImportVariant("starter import", b.runStarter("import", path)),
	)
}

func writeCSV(path string, pool sample.Pool) (err error) {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	writer, err := export.NewWriter(file, "csv")
	if err != nil {
		return err
	}
	err = pool.AddRows(func(s *statement.Statement, _ string) error { return writer.Write(s) })
	return errors.Join(err, writer.Flush())
}
