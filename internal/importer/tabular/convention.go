package tabular

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/daybook/daybook/internal/importer/parse"
)

// choice is one of the two alternatives of a [convention], as an index into its choices.
type choice int

// The choices for the date order. Those for the decimal mark are the values of [parse.DecimalMark].
const (
	dayFirst choice = iota
	monthFirst
)

func (w choice) getOpposite() choice { return 1 - w }

// convention is a file-wide format setting with two possible values: the decimal mark, or the order of day and month.
// It is determined by its flag, or else by the first unambiguous value.
type convention struct {
	name, flag string
	choices    [2]string

	choice choice
	// evidence describes, for messages, what determined choice. It is empty while the convention is undecided.
	evidence string
	// explicit is true if choice was set by the flag.
	explicit bool
	// assumed is true if rows have been converted with the first choice without evidence for it.
	assumed bool
	// sawAmbiguous is true if a value was valid under both choices. ambiguity describes the first such value for which
	// the first choice cannot be assumed.
	sawAmbiguous bool
	ambiguity    *parse.Problem
}

// setFromFlag applies the value of the convention's flag. An empty value leaves the convention undecided.
func (c *convention) setFromFlag(value string) error {
	if value == "" {
		return nil
	}
	i := slices.Index(c.choices[:], value)
	if i < 0 {
		return fmt.Errorf("%s takes %s or %s, not %.40q", c.flag, c.choices[0], c.choices[1], value)
	}
	c.choice, c.evidence, c.explicit = choice(i), "as set by "+c.flag, true
	return nil
}

func (c *convention) isDecided() bool { return c.evidence != "" }

// isPending reports whether an ambiguous value cannot be parsed until the convention is decided.
func (c *convention) isPending() bool { return c.sawAmbiguous && !c.isDecided() }

// needsEvidence reports whether observing another value could change the state of c. assumable is true if the first
// choice can be assumed for that value.
func (c *convention) needsEvidence(assumable bool) bool {
	return !c.isDecided() && (!c.assumed || !assumable || c.sawAmbiguous)
}

// observeCell updates c from field f of r. candidates contains the parsed value under each choice, or "" if the cell is
// invalid under that choice.
func (c *convention) observeCell(r *row, f field, candidates [2]string, assumable bool) {
	switch {
	case candidates[0] == candidates[1]:
	case candidates[0] == "" && c.assumed:
		// Earlier rows were converted with the first choice, so it cannot change. Converting this cell reports it.
	case candidates[0] == "" || candidates[1] == "":
		c.choice = choice(slices.Index(candidates[:], "")).getOpposite()
		c.evidence = fmt.Sprintf("as %.40q on line %d shows", r.cells[f], r.line)
	default:
		c.sawAmbiguous = true
		if !assumable && c.ambiguity == nil {
			c.ambiguity = new(parse.NewColumnProblem(r.line, f.String(),
				"%.40q is ambiguous: it is %s with %s %s, and %s with %s %s",
				r.cells[f], candidates[0], c.flag, c.choices[0], candidates[1], c.flag, c.choices[1]))
		}
	}
}

// assumeDefault selects the first choice for a pending convention. If that is unsafe for some value, it reports a
// problem to f.
func (c *convention) assumeDefault(f *parse.File) {
	if !c.isPending() {
		return
	}
	c.assumed, c.sawAmbiguous = true, false
	if c.ambiguity != nil {
		c.evidence = "by assumption" // marks it as decided, so that only one ambiguous value is reported
		f.ReportProblem(*c.ambiguity)
	}
}

// newContradictionError returns the error for text, a value that is valid only under the other choice.
func (c *convention) newContradictionError(text string) error {
	return fmt.Errorf("%.40q needs %s %s, but the %s; use one format for every value in the file",
		text, c.flag, c.choices[c.choice.getOpposite()], c)
}

func (c *convention) String() string {
	return fmt.Sprintf("%s is %s, %s", c.name, c.choices[c.choice], cmp.Or(c.evidence, "by assumption"))
}
