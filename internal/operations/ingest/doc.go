// Package ingest adds files to the pool and declares how many statements a day should have.
//
// [ImportFiles] imports files in one transaction, using the parsers in package importer, and [InspectFiles] is its dry
// run. [SetExpectedCount] and [AcknowledgeShortfall] set the count that a day's shortfall is computed from.
package ingest
