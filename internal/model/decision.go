package model

// Resolution is the way in which an operator closes an exception. Its value is stored.
type Resolution string

// The resolutions.
const (
	Kept      Resolution = "kept"      // the stored statement stays
	Replaced  Resolution = "replaced"  // the incoming statement becomes the next version
	Dismissed Resolution = "dismissed" // no statement changes
)

// Decision is an operator's decision to close exceptions.
type Decision struct {
	Resolution Resolution
	Author     Author
}
