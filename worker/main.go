// Worker is the standard Daybook worker, which each region deploys. To add a custom Source or Processor,
// write a main function like this one and set them in the options, as examples/ledger does.
package main

import "github.com/daybook/daybook"

func main() { daybook.Main(daybook.Options{}) }
