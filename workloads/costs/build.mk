$(eval $(call c-program,costs,io-costs,costs.c))
