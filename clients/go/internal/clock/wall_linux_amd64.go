package clock

import "syscall"

// HasCheapWall says whether SystemWall costs less than System.
const HasCheapWall = true

// SystemWall reads only the wall clock, or gives 0. Here that enters no kernel and switches no stack.
func SystemWall() Wall {
	var now syscall.Timeval
	if syscall.Gettimeofday(&now) != nil || now.Sec < 0 {
		return 0
	}
	return Wall(now.Sec)*1000 + Wall(uint32(now.Usec)/1000)
}
