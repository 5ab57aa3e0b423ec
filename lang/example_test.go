package lang_test

import (
	"fmt"

	"touba/lang"
)

func ExampleFormat() {
	text, _ := lang.Format("greet.tb", []byte("module greet\nstrategy Main\n  do\n    stop\n"))
	fmt.Print(string(text))
	// Output:
	// module greet
	//
	// strategy Main
	//     do
	//         stop
}

func ExampleCheck() {
	for _, problem := range lang.Check("greet.tb", []byte("module greet\n\nstrategi Main\n")) {
		fmt.Println(problem.Place, problem.Code)
	}
	// Output: greet.tb:3:1 ParseError
}
