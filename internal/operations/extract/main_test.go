package extract

import (
	"testing"

	"github.com/daybook/daybook/internal/operations/optest"
)

func TestMain(m *testing.M) { optest.Main(m) }

// fixture adds this package's helper methods to the shared fixture.
type fixture struct{ *optest.Fixture }

func newFixture(t *testing.T) *fixture { return &fixture{optest.NewFixture(t)} }
