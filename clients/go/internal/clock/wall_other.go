//go:build !(linux && amd64)

package clock

// HasCheapWall says whether SystemWall costs less than System.
const HasCheapWall = false

// SystemWall reads the wall clock.
func SystemWall() Wall { return System().Wall }
