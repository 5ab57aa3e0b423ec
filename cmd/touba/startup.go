package main

// The init functions of these packages make short runs quicker.
import (
	_ "touba/cmd/touba/internal/ahead"
	_ "touba/cmd/touba/internal/startup"
)
