module flakelease

go 1.22
