// Ordinary CPU-bound code for layout_luck.py, which fills in the two words in capitals.
package main

import (
	"bytes"
	"os"
)

var cells [99]int

//go:noinline
func unused() { STORES }

//go:noinline
func span(text []byte, end byte) (n int) {
	for n < len(text) && text[n] != 0 && text[n] != end {
		n++
	}
	return
}

//go:noinline
func fib(n int) int {
	if n < 2 {
		return n
	}
	return fib(n-1) + fib(n-2)
}

func main() {
	text := bytes.Repeat([]byte("a"), 1<<14)
	for i := 0; i < PERCENT; i++ {
		switch os.Args[1] {
		case "span":
			for j := 0; j < 30; j++ {
				cells[0] += span(text, 200)
			}
		case "fib":
			cells[0] += fib(25)
		default:
			unused()
		}
	}
}
