package sqlsource

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/statement"
)

// queryColumn is a result column whose name is one of db.PoolColumns.
type queryColumn pgconn.FieldDescription

// parseColumns validates the names and types of a result's fields, and returns them as columns.
func parseColumns(fields []pgconn.FieldDescription) (columns []queryColumn, err error) {
	var names []string
	for _, field := range fields {
		switch name := field.Name; {
		case !slices.Contains(db.PoolColumns, name):
			return nil, fmt.Errorf("column %q is not one of %s; rename it with AS, or put it into details",
				name, strings.Join(db.PoolColumns, ", "))
		case slices.Contains(names, name):
			return nil, fmt.Errorf("column %s appears twice; remove one", name)
		case name == "business_date" && isTimestamp(field.DataTypeOID):
			return nil, errors.New("column business_date is a timestamp; cast it to date, or omit it")
		case isAmount(name) && isFloat(field.DataTypeOID):
			// A direct cast to numeric keeps only 6 digits of a real, which turns 12345.67 into 12345.7.
			return nil, fmt.Errorf("column %s has a floating-point type, which is not exact; store the amount as "+
				"numeric, or write %[1]s::text::numeric, and never %[1]s::numeric, which drops digits", name)
		case isAmount(name) && field.DataTypeOID == moneyOID:
			return nil, fmt.Errorf("column %s has the type money, whose text depends on the server's locale; "+
				"write %[1]s::numeric", name)
		}
		names, columns = append(names, field.Name), append(columns, queryColumn(field))
	}
	if !slices.Contains(names, "id") {
		return nil, errors.New("there is no id column; add one, or rename one with AS")
	}
	return columns, nil
}

func isTimestamp(oid uint32) bool { return oid == pgtype.TimestampOID || oid == pgtype.TimestamptzOID }

func isFloat(oid uint32) bool { return oid == pgtype.Float4OID || oid == pgtype.Float8OID }

const moneyOID = 790

func isAmount(name string) bool {
	return slices.Contains([]string{"opening", "credits", "debits", "closing"}, name)
}

// parseValue parses text into the column's field of s. NULL and empty text leave the field unset.
func (c queryColumn) parseValue(s *statement.Statement, text []byte) (err error) {
	if c.DataTypeOID == pgtype.BPCharOID { // drop the padding of char(n), as a cast to text does
		text = bytes.TrimRight(text, " ")
	}
	if len(text) == 0 {
		return nil
	}
	switch c.Name {
	case "id":
		s.ID = string(text)
	case "business_date":
		s.Date, err = statement.ParseDate(string(text))
	case "account":
		s.Account = string(text)
	case "currency":
		s.Currency = string(text)
	case "region":
		s.Region = string(text)
	case "opening":
		s.Opening, err = statement.ParseAmount(string(text))
	case "credits":
		s.Credits, err = statement.ParseAmount(string(text))
	case "debits":
		s.Debits, err = statement.ParseAmount(string(text))
	case "closing":
		s.Closing, err = statement.ParseAmount(string(text))
	case "details":
		s.Details = text
	case "invalid":
		c.parseInvalidColumn(s, string(text))
	}
	return err
}

// parseInvalidColumn rejects s with the reason in the column "invalid". False and the number 0 mean that s is valid.
func (c queryColumn) parseInvalidColumn(s *statement.Statement, text string) {
	numericOIDs := []uint32{pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.NumericOID, pgtype.BitOID}
	switch {
	case c.DataTypeOID == pgtype.BoolOID && text == "t":
		s.Reject("the source has marked it as invalid")
	case c.DataTypeOID == pgtype.BoolOID, slices.Contains(numericOIDs, c.DataTypeOID) && text == "0":
	default:
		s.Reject(text)
	}
}
