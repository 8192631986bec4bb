$(eval $(call c-program,gup,gup-pin,gup-pin.c))
