module flakelease-chaos-driver

go 1.22

require flakelease v0.0.0

replace flakelease => ../../../clients/go
