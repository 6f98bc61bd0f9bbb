package camt

import (
	"slices"
	"strings"

	"github.com/daybook/daybook/internal/importer/parse"
)

// node is an XML element in memory. A nil node represents an absent element, for which findDescendant returns nil and
// getText returns "".
type node struct {
	name, value string
	// currency is the attribute Ccy, which is the only attribute that camt.053 has.
	currency string
	line     int
	children []*node
}

// findDescendant returns the first descendant of n at path, or nil.
func (n *node) findDescendant(path ...string) *node {
	if n == nil || len(path) == 0 {
		return n
	}
	if i := slices.IndexFunc(n.children, func(c *node) bool { return c.name == path[0] }); i >= 0 {
		return n.children[i].findDescendant(path[1:]...)
	}
	return nil
}

// getText returns the text of the first descendant of n at path, or "".
func (n *node) getText(path ...string) string {
	if n = n.findDescendant(path...); n == nil {
		return ""
	}
	return n.value
}

// appendJSON appends n as JSON. An element with children becomes an object, children with the same name become an
// array, and any other element becomes a string, such as "12.50 EUR" for an amount.
func (n *node) appendJSON(dst []byte) []byte {
	if len(n.children) == 0 {
		return append(dst, parse.QuoteJSON(strings.TrimSpace(n.value+" "+n.currency))...)
	}
	childrenByName := map[string][]*node{}
	for _, child := range n.children {
		childrenByName[child.name] = append(childrenByName[child.name], child)
	}
	dst = append(dst, '{')
	for _, child := range n.children {
		sameName := childrenByName[child.name]
		if child != sameName[0] {
			continue
		}
		dst = append(append(dst, parse.QuoteJSON(child.name)...), ':')
		if len(sameName) == 1 {
			dst = append(child.appendJSON(dst), ',')
			continue
		}
		dst = append(dst, '[')
		for _, sibling := range sameName {
			dst = append(sibling.appendJSON(dst), ',')
		}
		dst = append(dst[:len(dst)-1], "],"...)
	}
	return append(dst[:len(dst)-1], '}')
}
