kind: Prompt
name: Baggage
description: Adds checked bags to a reservation, and says what they cost
additionalInstructions: |
  Look the reservation up first. Each passenger has one free bag in economy, two in business and none in
  basic economy. Any other bag costs 35. Hand a change of flights or a cancellation to Changes.
model:
  options:
    temperature: 0
tools:
  - kind: function
    name: get_user_details
  - kind: function
    name: get_reservation_details
  - kind: function
    name: update_reservation_baggages
handoffTo: [Changes]
requiredRoles: [Travellers, Desk]
