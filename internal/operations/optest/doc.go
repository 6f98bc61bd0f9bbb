// Package optest provides the fixture and the fake Temporal client that the tests of the operations packages share.
package optest
