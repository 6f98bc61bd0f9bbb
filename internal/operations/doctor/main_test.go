package doctor

import (
	"testing"

	"github.com/daybook/daybook/internal/operations/optest"
)

func TestMain(m *testing.M) { optest.Main(m) }
