package doctor

import (
	"context"
	"fmt"
	"time"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/operations"
)

const idsCheck = "IDs"

// scatteredPercentThreshold is the percentage of a day's IDs that must be scattered to cause a warning.
const scatteredPercentThreshold = 25

// spreadTimeout bounds the ID spread query, which blocks while daybook.statements is locked, as during REINDEX.
const spreadTimeout = 20 * time.Second

// checkIDs warns if the ID format has poor index locality, which makes each run slower than the previous one.
func checkIDs(ctx context.Context, d operations.Deployment) Diagnosis {
	key, err := d.DB.GetKeySize(ctx)
	if err != nil {
		return buildIDCheckWarning(err)
	}
	return checkIDSpread(ctx, d, key)
}

func checkIDSpread(ctx context.Context, d operations.Deployment, key db.KeySize) Diagnosis {
	if key.Bytes <= key.MemoryBytes {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, spreadTimeout)
	defer cancel()
	spread, err := d.DB.GetRecentIDSpread(ctx)
	if err != nil {
		return buildIDCheckWarning(err)
	}
	if spread.ScatteredPercent < scatteredPercentThreshold {
		return nil
	}
	return Diagnosis{newWarning(idsCheck,
		fmt.Sprintf("%d%% of the IDs of %s are scattered over the primary key of daybook.statements, "+
			"which has outgrown shared_buffers (%d MB against %d MB), so runs will keep getting slower",
			spread.ScatteredPercent, spread.Date, key.Bytes>>20, key.MemoryBytes>>20),
		"give PostgreSQL more memory, or have the IDs begin with the date from a future day on; keep the form of "+
			"earlier days' IDs, or listing such a day again would record its statements twice (see docs/source.md)")}
}

func buildIDCheckWarning(err error) Diagnosis {
	return Diagnosis{newWarning(idsCheck, "cannot determine whether the IDs slow the runs down: "+err.Error(),
		"run the check again with a login that has the role daybook_operator, while nothing locks daybook.statements")}
}
